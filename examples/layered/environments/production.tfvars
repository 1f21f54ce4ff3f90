address_space = "10.2.0.0/16"
