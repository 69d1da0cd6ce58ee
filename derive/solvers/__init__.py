"""From a process to its laws and moments: a folder for each regime."""
