"""A folder whose files are uploaded as they appear.

folder     the files on disk, and news of them
intake     takes each once it has stopped changing, by the `settings`
journal    what is known of each, in SQLite
batches    the waiting files, grouped by deadline
steering   which batch may send, and how fast; `gateway` does that for two `links`, with a `meter`
spooler    sends them
"""
