"""`joint`: one mixture prior over the effects of all the ancestries, each with its own LD and sample sizes."""
