"""Risk models add ancestry, age, sex and risk factors to a score: `models` fits them and `validation` judges them."""
