"""Plans for a site where each device knows only its own uploads: reports and loads in, grants out."""
