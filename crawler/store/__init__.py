"""The job store: the requests, items and shared state of one job, on SQLite or PostgreSQL.

Both databases run the same SQL, one writing transaction at a time. All of it blocks; the engine
calls it from one thread of its own.
"""
