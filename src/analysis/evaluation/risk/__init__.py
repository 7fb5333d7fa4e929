"""Risk models add ancestry, age, sex and risk factors to a score.

`models` fits the ladder, `population` turns it into absolute risks, and `validation` judges it on test people.
`added_value` sets scores against a clinical score.
"""
