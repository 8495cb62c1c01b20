"""Generated cine images of a heart whose motion is known exactly."""
