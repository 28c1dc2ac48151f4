"""Compare GluonCV, gluoncv2, GluonTS and GluonNLP on MXNet and on gluonx. docs/models.md gives the method."""
