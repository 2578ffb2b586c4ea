"""What users ask for, as coroutines that hand jobs to the engine."""
