"""What a process can find out about its own job: rank, launcher, software and hardware."""
