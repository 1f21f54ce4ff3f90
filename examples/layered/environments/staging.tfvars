address_space = "10.1.0.0/16"
