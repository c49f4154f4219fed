"""What people write about an animal: ICAR's remark events."""
