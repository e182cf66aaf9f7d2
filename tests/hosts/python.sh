take 'examples/python/*.py' tests/hosts/test_python.py
"$HOST_PYTHON" -X dev snake.py
"$HOST_PYTHON" -X dev -m unittest -q test_python
