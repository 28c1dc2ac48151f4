"""Run the library of the book Dive into Deep Learning on MXNet and on gluonx, and compare the results."""
