"""What the tests share: throwaway projects, and the independent tools that judge them."""
