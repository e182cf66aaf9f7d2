take 'examples/fortran/*.f90'
gfortran -std=f2018 -pedantic -Wall -Wextra -Werror -fcheck=all -ffpe-trap=invalid,zero,overflow -O2 \
    gdnn.f90 newton.f90 $(pkg-config --libs gdnn) -o newton
./newton
