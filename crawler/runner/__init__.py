"""One crawl from end to end: the project, the spider, its job, the engine and the outputs."""
