"""Lesson 1: what the planner makes of a graph."""

import millstream

g = millstream.Graph()
celsius = g.placeholder("celsius", "float32", [None])
factor = g.op("RealDiv", g.constant(9.0), 5.0, name="factor")
scaled = g.op("Mul", celsius, factor, name="scaled")
fahrenheit = g.op("AddV2", scaled, 32.0, name="fahrenheit")
kelvin = g.op("AddV2", celsius, 273.15, name="kelvin")

with millstream.Session(g) as session:
    print(session.explain(fahrenheit, feeds=celsius))
    convert = session.prepare(fahrenheit, feeds=[celsius])  # Plans, once.
    print(convert([0, 100]))  # Runs the plan: [32. 212.]
    assert convert([-40]) == [-40]
