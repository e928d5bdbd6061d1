"""How much a golden's criteria would let pass, and what they leave unchecked."""
