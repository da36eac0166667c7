from demo._core import answer as answer
