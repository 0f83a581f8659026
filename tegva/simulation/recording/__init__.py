"""Recording a build's episodes: who plays them, what is noted, and the raw tables that result."""
