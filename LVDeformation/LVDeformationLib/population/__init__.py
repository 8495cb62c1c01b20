"""What is known of ventricular motion before a study is seen."""
