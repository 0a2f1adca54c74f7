repo:
  namespace: ch3rma
