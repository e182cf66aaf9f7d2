!> Trains a surrogate of a two-link arm, from joint angles to the hand's position, and then finds the angles that
!> reach a goal by Newton's method. The Jacobian comes from the surrogate's input gradients.
program newton
   use gdnn
   implicit none

   integer, parameter :: dp = c_double
   real(dp), parameter :: goal(2) = [0.5_dp, 1.2_dp]
   type(c_ptr) :: ctx, model, net
   real(dp) :: angles(2), position(2), jacobian(2, 2), gap, miss
   integer :: iteration

   ctx = gdnn_context_create(c_null_ptr)
   if (.not. c_associated(ctx)) error stop 'out of memory'
   call gdnn_check(ctx, gdnn_context_set(ctx, GDNN_SEED, 1_c_int64_t))
   model = build_model()
   net = gdnn_net_create(ctx, model)
   call train()

   angles = [0.2_dp, 1.1_dp]
   do iteration = 1, 10
      call linearise(angles, position, jacobian)
      gap = maxval(abs(jacobian - differences(angles)))
      print '(a, i0, a, es8.1, a, es8.1)', 'iteration ', iteration, ': residual', norm2(position - goal), &
         ', Jacobian against differences', gap
      if (gap > 1e-3_dp) error stop 'the Jacobian does not match finite differences'
      if (norm2(position - goal) < 1e-5_dp) exit
      angles = angles - solve(jacobian, position - goal)
   end do
   if (iteration > 10) error stop 'Newton''s method did not converge'
   miss = norm2(hand(angles) - goal)
   print '(a, 2f7.4, a, es8.1)', 'at angles', angles, ' the true arm misses by', miss
   if (miss > 0.01_dp) error stop 'the surrogate is too far from the arm'

   call gdnn_net_free(net)
   call gdnn_layer_free(model)
   call gdnn_context_free(ctx)

contains

   !> What the surrogate stands in for.
   pure function hand(joints)
      real(dp), intent(in) :: joints(2)
      real(dp) :: hand(2)
      hand = [cos(joints(1)), sin(joints(1))] + 0.7_dp*[cos(sum(joints)), sin(sum(joints))]
   end function

   type(c_ptr) function build_model() result(chain)
      integer(c_int64_t), parameter :: widths(4) = [2, 48, 48, 2]
      integer :: i
      chain = gdnn_sequential(ctx)
      do i = 1, size(widths) - 1
         if (i > 1) call gdnn_check(ctx, gdnn_append(chain, gdnn_tanh(ctx)))
         call gdnn_check(ctx, gdnn_append(chain, gdnn_dense(ctx, widths(i), widths(i + 1), c_null_ptr)))
      end do
   end function

   !> Each step draws fresh angles into the same arrays.
   subroutine train()
      integer, parameter :: batch = 64, steps = 6000
      real(dp), target :: joints(2, batch), hands(2, batch)
      real(dp) :: error
      type(c_ptr) :: loss, adam, x, y
      integer :: step, i
      loss = gdnn_mse(ctx)
      adam = gdnn_adam(ctx, model, 0.01_dp)
      x = gdnn_wrap(ctx, joints)
      y = gdnn_wrap(ctx, hands)
      call random_init(repeatable=.true., image_distinct=.false.)
      do step = 1, steps
         call random_number(joints)
         do i = 1, batch
            joints(:, i) = [-0.5_dp, 0.4_dp] + 2*joints(:, i)
            hands(:, i) = hand(joints(:, i))
         end do
         call gdnn_check(ctx, gdnn_optimizer_set(adam, GDNN_LEARNING_RATE, 0.01_dp*(steps - step)/steps))
         call gdnn_check(ctx, gdnn_train_step(net, loss, adam, x, y, error))
      end do
      print '(a, es8.1)', 'the surrogate''s root mean square error is', sqrt(error)
      call free_tensors([x, y])
      call gdnn_optimizer_free(adam)
      call gdnn_loss_free(loss)
   end subroutine

   !> One pass gives the whole Jacobian: a copy of the point for each output, and the identity as their gradients.
   subroutine linearise(point, value, slopes)
      real(dp), intent(in) :: point(2)
      real(dp), intent(out) :: value(2), slopes(2, 2)
      real(dp), dimension(2, 2), target :: x, y, dy, dx
      type(c_ptr) :: tensors(4)
      x = spread(point, 2, 2)
      dy = reshape([1, 0, 0, 1], [2, 2])
      tensors = [gdnn_wrap(ctx, x), gdnn_wrap(ctx, y), gdnn_wrap(ctx, dy), gdnn_wrap(ctx, dx)]
      call gdnn_check(ctx, gdnn_forward_many(net, 1, tensors(1), 1, tensors(2), GDNN_EVALUATION))
      call gdnn_check(ctx, gdnn_backward_many(net, 1, tensors(3), 1, tensors(4), GDNN_NO_PARAMETER_GRADIENTS))
      value = y(:, 1)
      slopes = transpose(dx)
      call free_tensors(tensors)
   end subroutine

   !> The same by central differences, whose step suits float32.
   function differences(point) result(slopes)
      real(dp), intent(in) :: point(2)
      real(dp), parameter :: h = 0.01_dp
      real(dp) :: slopes(2, 2)
      real(dp), dimension(2, 4), target :: x, y
      type(c_ptr) :: tensors(2)
      x = spread(point, 2, 4) + h*reshape([1, 0, 0, 1, -1, 0, 0, -1], [2, 4])
      tensors = [gdnn_wrap(ctx, x), gdnn_wrap(ctx, y)]
      call gdnn_check(ctx, gdnn_predict(net, tensors(1), tensors(2)))
      slopes = (y(:, 1:2) - y(:, 3:4))/(2*h)
      call free_tensors(tensors)
   end function

   !> Cramer's rule.
   pure function solve(a, b) result(x)
      real(dp), intent(in) :: a(2, 2), b(2)
      real(dp) :: x(2)
      x = [b(1)*a(2, 2) - a(1, 2)*b(2), a(1, 1)*b(2) - b(1)*a(2, 1)]/(a(1, 1)*a(2, 2) - a(1, 2)*a(2, 1))
   end function

   subroutine free_tensors(tensors)
      type(c_ptr), intent(in) :: tensors(:)
      integer :: i
      do i = 1, size(tensors)
         call gdnn_tensor_free(tensors(i))
      end do
   end subroutine

end program
