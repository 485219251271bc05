"""Senders that follow a grant.

`pacing` holds back a file for a user's own uploader. `sending` uploads one file and `spool` a folder, both
through the same parts:

    reports   tells the cell what is left, and gets a grant
    gate      lets bytes through at the granted rate, which a `bucket` counts out
    upload    a file on its way, read from a `source` that notices a change
    stores    what to ask of a PUT, tus or S3 store
    http      one request: a paced `body` goes on a `connection` that `routes` opens, and a `reply` comes
    answers   what a store's answer means; `failures` are the ways in which a try ends
"""
