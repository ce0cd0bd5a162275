"""The kinds of state that a job keeps for its other workers and its later runs."""

from enum import StrEnum


class Shared(StrEnum):
    """Each value is text, stored under its kind and a name."""

    COOKIE = "cookie"
    DOMAIN = "domain"  # by domain: its learnt limits and pauses
    WORK = "work"  # by domain: the best priority among requests that were just queued
    LOGIN = "login"  # the latest login's number and headers
    CRASHES = "crashes"  # by request: how many processes have died while working on it
    ROBOTS = "robots"  # by origin and agent, if the job has several workers: the rules
    PASSWORD = "password"  # by origin and session: a start URL had one
    FILE = "file"  # by a digest of its URL: a retry has fetched it, and its items do not say so yet
    SPIDER_STATE = "state"
    NAMED_HOST = "host"  # by host: a start request or a login went there
    PLAIN_HTTP = "plain"  # by domain: one of those used plain http
    JOB = "job"  # "touched": when a worker last committed; "proxy": a request had a proxy password
