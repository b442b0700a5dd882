//! Pure: tasks and schedules as people write them.
