"""One function over many files: output names, resuming, and failures that spare the other files.

The command line and `raggedpc.distributed` both run on this. Workers write only into a hidden
staging folder and the calling process publishes, so a task that runs twice, or outlives its
caller, changes no output.
"""
