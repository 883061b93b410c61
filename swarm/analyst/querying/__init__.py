"""From one part of a question to rows: it is understood, then answered by a plan's query or by the model's."""
