"""The HTTP service over `Recognizer`. It needs the extra `serve`."""
