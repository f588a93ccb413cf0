#!/bin/sh
echo "All done!"
