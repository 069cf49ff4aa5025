"""Problems as text: the key=value format, other libraries' benchmark commands, and logs of them."""
