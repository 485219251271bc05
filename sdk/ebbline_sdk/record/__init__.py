"""A site's own record, put to use: a `review` of each cell's `life`, and a `starter` scenario to train on."""
