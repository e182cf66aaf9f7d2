!> The part of gdnn.h that a surrogate needs. Handles are type(c_ptr).
!>
!> Fortran's x(features, batch) is the same memory as gdnn's (batch, features), so arrays cross without a copy.
module gdnn
   use, intrinsic :: iso_c_binding
   use, intrinsic :: iso_fortran_env, only: error_unit
   implicit none

   integer(c_int32_t), parameter :: GDNN_SEED = 1, GDNN_F64 = 2, GDNN_LEARNING_RATE = 201
   integer(c_int32_t), parameter :: GDNN_EVALUATION = 1, GDNN_NO_PARAMETER_GRADIENTS = 2

   abstract interface
      type(c_ptr) function makes_handle(argument) bind(c)
         import
         type(c_ptr), value :: argument
      end function

      subroutine frees_handle(handle) bind(c)
         import
         type(c_ptr), value :: handle
      end subroutine

      integer(c_int32_t) function runs_net(net, read_count, read, written_count, written, flags) bind(c)
         import
         type(c_ptr), value :: net
         integer(c_int32_t), value :: read_count, written_count, flags
         type(c_ptr), intent(in) :: read(*), written(*)
      end function
   end interface

   procedure(makes_handle), bind(c) :: gdnn_context_create, gdnn_error_message, gdnn_sequential, gdnn_tanh, gdnn_mse
   procedure(frees_handle), bind(c) :: gdnn_context_free, gdnn_tensor_free, gdnn_layer_free, gdnn_net_free
   procedure(frees_handle), bind(c) :: gdnn_loss_free, gdnn_optimizer_free
   procedure(runs_net), bind(c) :: gdnn_forward_many, gdnn_backward_many

   interface
      integer(c_int32_t) function gdnn_context_set(ctx, key, value) bind(c)
         import
         type(c_ptr), value :: ctx
         integer(c_int32_t), value :: key
         integer(c_int64_t), value :: value
      end function

      type(c_ptr) function gdnn_tensor_wrap(ctx, dtype, rank, shape, data) bind(c)
         import
         type(c_ptr), value :: ctx, data
         integer(c_int32_t), value :: dtype, rank
         integer(c_int64_t), intent(in) :: shape(*)
      end function

      type(c_ptr) function gdnn_dense(ctx, inputs, outputs, options) bind(c)
         import
         type(c_ptr), value :: ctx, options
         integer(c_int64_t), value :: inputs, outputs
      end function

      integer(c_int32_t) function gdnn_append(container, layer) bind(c)
         import
         type(c_ptr), value :: container, layer
      end function

      type(c_ptr) function gdnn_net_create(ctx, layer) bind(c)
         import
         type(c_ptr), value :: ctx, layer
      end function

      integer(c_int32_t) function gdnn_predict(net, x, y) bind(c)
         import
         type(c_ptr), value :: net, x, y
      end function

      type(c_ptr) function gdnn_adam(ctx, layer, learning_rate) bind(c)
         import
         type(c_ptr), value :: ctx, layer
         real(c_double), value :: learning_rate
      end function

      integer(c_int32_t) function gdnn_optimizer_set(optimizer, key, value) bind(c)
         import
         type(c_ptr), value :: optimizer
         integer(c_int32_t), value :: key
         real(c_double), value :: value
      end function

      integer(c_int32_t) function gdnn_train_step(net, loss, optimizer, x, target, value) bind(c)
         import
         type(c_ptr), value :: net, loss, optimizer, x, target
         real(c_double), intent(out), optional :: value
      end function

      integer(c_size_t) function strlen(text) bind(c)
         import
         type(c_ptr), value :: text
      end function
   end interface

contains

   !> A tensor over `array`, which must be a contiguous target that lasts while the tensor is used. It is taken as a
   !> pointer so that the compiler cannot pass a temporary copy.
   type(c_ptr) function gdnn_wrap(ctx, array)
      type(c_ptr), intent(in) :: ctx
      real(c_double), pointer, contiguous, intent(in) :: array(:, :)
      gdnn_wrap = gdnn_tensor_wrap(ctx, GDNN_F64, 2, [size(array, 2, c_int64_t), size(array, 1, c_int64_t)], c_loc(array))
   end function

   !> Stops the program with gdnn's message unless `status` is 0.
   subroutine gdnn_check(ctx, status)
      type(c_ptr), intent(in) :: ctx
      integer(c_int32_t), intent(in) :: status
      character(kind=c_char), pointer :: message(:)
      if (status == 0) return
      call c_f_pointer(gdnn_error_message(ctx), message, [strlen(gdnn_error_message(ctx))])
      write (error_unit, '(*(a))') 'gdnn: ', message
      error stop 1
   end subroutine

end module
