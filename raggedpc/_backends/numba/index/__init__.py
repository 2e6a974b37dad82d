"""The structures that searches share. Each only proposes candidates, and loses none."""
