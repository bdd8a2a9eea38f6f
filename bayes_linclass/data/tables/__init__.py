"""Tables from any library, and the columns in them that need no formula."""
