# Runs a command as `stepscope track` does, in a container that has the SDK but not the program.
# The pod's own variables could only replace the image's PYTHONPATH, and not add to it.
export PYTHONPATH="${0%/*}/boot${PYTHONPATH:+:$PYTHONPATH}"
exec "$@"
