"""What any fitted model can be asked, whatever its family."""
