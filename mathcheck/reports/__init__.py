"""Terminal, JSON, JUnit and HTML reports, made from result records alone."""
