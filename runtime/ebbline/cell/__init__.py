"""The base station's half: a QoS level and a rate for each waiting upload."""
