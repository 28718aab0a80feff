beamlet_plugin(cpu SOURCES backend.c elements.c PROVIDES backend:cpu)
