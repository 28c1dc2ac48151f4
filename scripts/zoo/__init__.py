"""Compare the models of GluonCV and gluoncv2 on MXNet and on gluonx. docs/models.md gives the method."""
