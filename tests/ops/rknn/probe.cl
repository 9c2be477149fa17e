kernel void Scale(global const float* x, global float* y) {
  y[get_global_id(0)] = FACTOR * x[get_global_id(0)];
}
