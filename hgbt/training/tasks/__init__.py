"""What regression, classification and ranking do differently: their targets and losses."""
