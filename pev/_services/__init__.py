"""What operators read and do, behind the methods of `Harness`."""
