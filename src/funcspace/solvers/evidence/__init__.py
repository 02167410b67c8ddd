"""The evidence and the posterior of networks of finite width. `routes` chooses the method."""
