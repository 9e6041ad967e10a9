# Builds and checks the viewer.
