"""The Gymnasium environment `tegva/IncidentResponse-v1`, alone and as a vector of many."""
