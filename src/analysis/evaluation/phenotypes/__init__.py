"""Each person's outcome and risk factors, from columns, diagnosis codes and measurements."""
