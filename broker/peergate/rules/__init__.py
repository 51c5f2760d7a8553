"""Pure decisions: facts and the time in, a result out."""
