"""One worker's crawling: the loop, and the life of each request that it takes from the frontier."""
