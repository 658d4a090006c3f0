"""What a fitted forest makes of the user's columns: importances, SHAP values, effects and rules."""
