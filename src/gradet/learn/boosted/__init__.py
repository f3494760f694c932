"""The default way to learn a sieve: arrangements chosen by boosting against mined background."""
