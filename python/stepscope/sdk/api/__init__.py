"""What a job calls, and the recorder that connects those calls to the other folders."""
