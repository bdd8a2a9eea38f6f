"""Survey designs and missing predictors, whose posteriors are made from the usual fits."""
